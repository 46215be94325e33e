"""The sitecustomize of every suite. It keeps a Python of the machine's from testing its own copy of a package.

A command such as `pytest` is found on the machine's PATH if the environment lacks it. Any Python may run this.
"""

import os
import sys


class _Refusal:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name in os.environ["CIGEN_MODULES"].split():
            mend = "Add the command's tool to `requires`."
            raise SystemExit(f"cigen: {sys.executable} imports {name}, and is not the environment under test. {mend}")


if "CIGEN_MODULES" in os.environ and os.path.realpath(sys.prefix) != os.environ.get("CIGEN_ENVIRONMENT"):
    sys.meta_path.insert(0, _Refusal)
