"""`classify --lake` for spark-submit. Its job is the one in embed.py."""

import sys

if __name__ == "__main__":
    from worldtrace.cli import main

    main(["classify", *sys.argv[1:]])
