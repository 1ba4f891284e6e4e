import sys

if not sys.flags.safe_path:  # `python -m` searches the working directory first, which may be someone else's run
    sys.path.append(sys.path.pop(0))

from graphmarl.cli.main import main

sys.exit(main())
