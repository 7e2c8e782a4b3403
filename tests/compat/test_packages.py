"""What a user installs, outside the checkout, explains a failing job."""

import json
import shutil
import sys
import zipfile

import stacks
from preloaded import ROOT, SHIM, SIMULATED, PreloadedCase

JOB = "import stand_in as gpu\nlive = gpu.fill_card()\ngpu.fft(512)\n"
RELEASE_LICENCES = (
    "MIT AND BSD-3-Clause AND GPL-3.0-or-later WITH GCC-exception-3.1"
    " AND LGPL-3.0-or-later AND BSD-2-Clause AND 0BSD AND Zlib AND bzip2-1.0.6"
)


def newest(pattern):
    return max(ROOT.glob(f"dist/{pattern}"), key=lambda path: path.stat().st_mtime)


class Packages(PreloadedCase):
    def setUp(self):
        super().setUp()
        (self.folder / "train.py").write_text(JOB)

    def assert_works(self, prefix):
        tool = self.folder / prefix / "bin/cuguard"
        self.assertTrue(self.output(tool, "path").startswith(str(self.folder / prefix)))
        self.assertIn("it sees calls and their stacks", self.output(tool, "doctor", **SIMULATED))
        job = ("--", sys.executable, "train.py")
        # The verdict folds the frames of a framework that is installed.
        (self.folder / "site-packages").symlink_to(SIMULATED["PYTHONPATH"])
        installed = SIMULATED | {"PYTHONPATH": str(self.folder / "site-packages")}
        status, _, errors = self.execute(tool, "run", "--reserve", "0", *job, **installed)
        self.assertEqual(status, 1, errors)
        self.assertIn("[library-out-of-memory]", errors)
        self.assertIn("train.py:3", errors)
        # Its cache is no framework's that cuguard can empty, so the reserve must be set.
        self.output(tool, "run", "--reserve", "256M", "--dir", "guarded", *job, **SIMULATED)
        self.assertIn("[healthy]", self.output(tool, "report", "guarded"))
        self.output("tar", "czf", "guarded.tgz", "guarded")
        self.assertIn("[healthy]", self.output(tool, "report", "guarded.tgz"))

    def pip_install(self, source):
        self.output(sys.executable, "-m", "venv", "venv")
        self.output("venv/bin/pip", "install", source, timeout=3000, BUILD=f"{self.folder}/other")
        self.assertFalse((self.folder / "other").exists())
        self.assert_works("venv")
        self.output("venv/bin/pip", "uninstall", "-y", "cuguard")
        self.assertEqual(list(self.folder.glob("venv/**/libcuguard.so")), [])

    def unpack(self, prefix):
        (self.folder / prefix).mkdir()
        self.output("tar", "-xf", newest("*-x86_64.tar.gz"), "--strip-components=1", "-C", prefix)

    def test_the_wheel(self):
        self.pip_install(newest("*-py3-none-manylinux_2_28_x86_64.whl"))

    def test_the_wheel_names_the_licences_of_what_it_holds(self):
        with zipfile.ZipFile(newest("*-manylinux_2_28_x86_64.whl")) as wheel:
            wheel.extractall(self.folder)
        metadata = next(self.folder.glob("*.dist-info/METADATA")).read_text()
        self.assertIn(f"License-Expression: {RELEASE_LICENCES}\n", metadata)
        licences = next(self.folder.glob("*.data/data/share/licenses/cuguard"))
        self.assertIn("LESSER GENERAL", (licences / "elfutils/COPYING-LGPLV3").read_text())
        # conda-forge's own record of each bundled package, after the list's heading.
        for line in (licences / "BUNDLED").read_text().split("\n\n")[1].splitlines():
            name, _, licence = line.split(maxsplit=2)
            self.assertIn(licence.replace("-only", "-or-later"), RELEASE_LICENCES.split(" AND "))
            self.assertTrue(list((licences / name).iterdir()))

    def test_the_wheel_has_elfutils_only_as_files_that_can_be_replaced(self):
        self.output(sys.executable, "-m", "venv", "venv")
        self.output("venv/bin/pip", "install", newest("*-manylinux_2_28_x86_64.whl"))
        for file in ("venv/bin/cuguard", "venv/libexec/cuguard/libcuguard.so"):
            # Functions only: the compiler's own unwinder has a table named dwarf_reg_size_table.
            self.assertNotRegex(
                self.output("nm", "--defined-only", file), r" [Tt] (dwfl|dwarf|elf)_"
            )
        (self.folder / "venv/libexec/cuguard/lib/libdw.so.1").write_text("another")
        self.assertIn("cuguard/lib/libdw.so.1", self.execute("venv/bin/cuguard", "--version")[2])

    def test_the_git_url(self):
        self.pip_install(f"git+{ROOT.as_uri()}")

    def test_make_install(self):
        self.output("make", "-C", ROOT, "install", f"PREFIX={self.folder}/local", timeout=900)
        self.assert_works("local")

    def test_the_tarball_wherever_it_is_unpacked(self):
        self.unpack("any where")
        self.assert_works("any where")
        licences = self.folder / "any where/share/licenses/cuguard"
        for name in ("libunwind", "elfutils"):
            self.assertTrue(list((licences / name).iterdir()))
        for name in ("spdlog", "fmt"):
            self.assertIn("Permission is hereby granted", (licences / name).read_text())

    def test_the_released_files_run_on_glibc_2_28(self):
        self.unpack("tree")
        toolchain = stacks.DEPS / "toolchain"
        old = toolchain / "x86_64-conda-linux-gnu/sysroot/lib64"
        tool = "tree/bin/cuguard"
        self.output(toolchain / "bin/patchelf", "--set-interpreter", old / "ld-2.28.so", tool)
        only_old = {"LD_LIBRARY_PATH": str(old)}
        self.assertIn("it sees calls and their stacks", self.output(tool, "doctor", **only_old))
        self.execute(sys.executable, "train.py", preload=SHIM, CUGUARD_RESERVE="0", **SIMULATED)
        self.assertIn("train.py:3", self.output(tool, "report", **only_old))

    def fail_without_system_libunwind(self, shim):
        # The loader stops at a file of the right name that is no library.
        (self.folder / "hide").mkdir()
        (self.folder / "hide/libunwind.so.8").write_text("")
        hidden = SIMULATED | {"LD_LIBRARY_PATH": f"hide:{SIMULATED['LD_LIBRARY_PATH']}"}
        job = (sys.executable, "train.py")
        status, _, errors = self.execute(*job, preload=shim, CUGUARD_RESERVE="0", **hidden)
        self.assertEqual(status, 1, errors)
        return errors

    def test_a_link_to_the_shim_finds_the_libunwind_beside_the_file(self):
        self.unpack("tree")
        link = self.folder / "link.so"
        link.symlink_to("tree/libexec/cuguard/libcuguard.so")
        self.assertNotIn("libunwind", self.fail_without_system_libunwind(link))

    def test_the_shim_alone_works_and_says_what_it_lacks(self):
        self.unpack("tree")
        shim = shutil.copy(self.folder / "tree/libexec/cuguard/libcuguard.so", self.folder)
        errors = self.fail_without_system_libunwind(shim)
        self.assertEqual(sum("libunwind" in line for line in errors.splitlines()), 1, errors)
        report = json.loads(self.output("tree/bin/cuguard", "report", "--json"))
        self.assertEqual(report["verdict"]["cause"], "library-out-of-memory")
