import sys

from rtcx_lab.cli.main import main

sys.exit(main())
