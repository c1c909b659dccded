# The manual as a site. `scripts/docs` builds it, and `scripts/docs serve` shows it.
site_name: shardmill
site_dir: build/site
use_directory_urls: false  # Its pages then open from a folder too. Search needs a server.
hooks: [scripts/site/hooks.py, scripts/site/navigation.py]
plugins:
  - search:
      separator: '[\s\-,:!=\[\]()"`/|]+|\.(?!\d)'

theme:
  name: material
  font: false  # Nothing is fetched from elsewhere.
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: white
      toggle: {icon: material/weather-night, name: Dark}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: black
      toggle: {icon: material/weather-sunny, name: Light}
extra:
  generator: false
extra_css: [site.css]
extra_javascript: [search.js]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # As GitHub's.

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

# A page's title is its first heading. hooks.py makes index.md of the README.
nav:
  - Home: index.md
  - Guide:
      - Converting and checking: [converting.md, preview.md, audit.md, safety.md]
      - Images: [images.md, image-folders.md, segmentation.md]
      - Volumes:
          [volumes.md, volume-sources.md, resampling.md, volume-reading.md, volume-augmentation.md]
      - Robots: [episodes.md, time.md, log-messages.md, video.md, policies.md, lerobot.md]
      - voxels.md
      - Rays: [rays.md, ray-pixels.md]
      - Training: [loader.md, remote.md]
      - Other tools: [migrating.md, other-tools.md]
  # navigation.py adds the pages that these two list.
  - Commands: [reference/commands.md]
  - Python: [reference/python.md]
  - benchmarks.md
  - Internals: [formats.md, architecture.md]
