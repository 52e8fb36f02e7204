import os
import sys

if not __package__:
    # Run by path, as the generated scripts do, perhaps without the PYTHONPATH that found us.
    sys.path.append(os.path.dirname(os.path.dirname(__file__)))

from claude_runner.cli.main import main

main()
