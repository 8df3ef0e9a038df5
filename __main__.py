"""`python -m canter` is the `canter` command."""

from .scripts.main import main

raise SystemExit(main())
