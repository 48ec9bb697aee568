from brainbleed.cli import start

raise SystemExit(start())
