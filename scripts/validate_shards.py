#!/usr/bin/env python
"""Validate datasets from cron or CI: silent when all are whole, else problems and exit status 1.

python scripts/validate_shards.py out/train out/val
"""

import argparse
import json
import sys

from shardmill.formats import validate


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", metavar="PATH")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each dataset")
    parser.add_argument("--deep", action="store_true", help="decode everything too")
    options = parser.parse_args()
    reports = [validate(path, deep=options.deep) for path in options.paths]
    for report in reports:
        if options.json:
            print(json.dumps(report.to_json()))
        elif not report.ok:
            print(report, file=sys.stderr)
    return 0 if all(reports) else 1


if __name__ == "__main__":
    sys.exit(main())
