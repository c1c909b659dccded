"""Storage on object stores and web servers, by way of fsspec.

`place`, `folder` and `staging` implement the three interfaces, `cached_folder` adds the
`disk_cache`, and `pinned` keeps a place to one version of its file. `file` and `zarr_store` hand a
place to other libraries. All of them talk to a server through `client`, which is the place to
start. Below it:

    server, web, s3, gcs     each protocol's requests; `presigned` and `multipart` are S3's
    direct, connection       the quick first try at many ranges, without aiohttp
    connecting               opens the file system
    info                     what a server says of a file or folder
    replies, encodings       what a reply's headers say of its bytes
    sending, watchdog        run requests, time them out and retry them
    failures                 what an error means
"""
