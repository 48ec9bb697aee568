from brainbleed.cli import main

raise SystemExit(main())
