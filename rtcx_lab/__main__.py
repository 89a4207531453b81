import sys

from rtcx_lab._cli import main

sys.exit(main())
