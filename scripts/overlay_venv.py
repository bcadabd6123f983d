"""Makes a virtual environment that also sees this interpreter's packages, even if it is one too."""

import site
import sys
import sysconfig
import venv
from pathlib import Path

if __name__ == "__main__":
    folder = sys.argv[1]
    venv.create(folder, with_pip=True, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    seen = [*site.getsitepackages(), *([site.getusersitepackages()] * bool(site.ENABLE_USER_SITE))]
    lines = (f"import site; site.addsitedir({path!r})\n" for path in seen)
    (packages / "overlay.pth").write_text("".join(lines))
