"""PyMARL's entry point: python src/main.py --config=qmix --env-config=sc2sim with env_args.map_name=3m."""

import sys

from graphmarl.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
