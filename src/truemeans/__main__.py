from truemeans.cli import main

raise SystemExit(main())
