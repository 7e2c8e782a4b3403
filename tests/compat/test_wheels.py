"""The hook tables against the headers and the libraries in NVIDIA's and PyTorch's wheels."""

import os
import re
import sys

import stacks
import tables
from preloaded import BUILD, HERE, ROOT, SHIM, PreloadedCase

# What each table is meant to cover, whatever a later release adds.
WANTED = {
    "Driver": r"cu(Mem(Alloc|Free|Create|Release|HostAlloc|GetInfo)|Stream(Begin|End)Capture"
    r"|Launch(Cooperative)?Kernel|Graph(Instantiate|Launch)"
    r"|GraphExec(Update|(Kernel|ChildGraph)?NodeSetParams)).*",
    "Runtime": r"cuda(Malloc.*|Free.*|Host(Alloc|Register|Unregister))",
    "Cufft": r"cufft(Xt)?((Make)?Plan|Exec|Create|Destroy|SetWorkArea|SetAutoAlloc|Malloc|Free).*",
    "Cublas": r"cublas(Create_v2|Destroy_v2|([HSDCZ]g|G)emm(?!$).*|Hgemm)",
    "CublasLt": r"cublasLt(Create|Destroy|Matmul)",
    "Cudnn": r"cudnn(Create|Destroy|BackendExecute|(Convolution|RNN).*(Forward|Backward).*)",
    "Cusolver": r"cusolver(Dn|Sp|Rf|Mg)(Create|Destroy)",
    "Cusparse": r"cusparse(Create|Destroy|Sp(MV|MM|S[VM]_(analysis|solve)))",
    "Curand": r"curand(CreateGenerator|DestroyGenerator|Generate(Seeds|(Uniform|(Log)?Normal).*)?)",
    "Nccl": r"nccl(Comm(Init|Split|Shrink|Grow|Abort|Revoke|Destroy|Finalize)|Group|Mem(Alloc|Free)"
    r"|Comm(WindowRegister|Suspend|Resume)|DevCommCreate|All|Reduce|Broadcast|Bcast|Gather|Scatter|Send|Recv).*",
}
# In no header: cuFFT's own FFTW layer calls them. And captures for a graphics API, not of a graph.
# And a deprecated launch.
UNWANTED = r"cufft(Xt)?MakePlanGuru64|cuStream.*CaptureToCig|cuLaunch.*MultiDevice"
# For these names dlsym gives a superseded signature, which has no row.
FIRST_SIGNATURES = {"cuGraphInstantiate", "cuStreamWaitValue32", "cuStreamWaitValue64"}
FIRST_CALLS = {"Runtime": "cudaMalloc", "Cufft": "cufftCreate", "Cublas": "cublasCreate_v2"}
TORCH_STACKS = ("torch-2.1", "torch-newest")


def wanted(library, names):
    return {name for name in names if re.fullmatch(f"(?!{UNWANTED})({WANTED[library]})", name)}


def library_path(stack):
    return os.pathsep.join(map(str, stacks.library_folders(stack)))


class Tables(PreloadedCase):
    def test_every_row_names_a_function_of_its_library(self):
        for library in tables.FILES:
            real = set().union(*(tables.exported(stack, library) for stack in stacks.STACKS))
            with self.subTest(library):
                self.assertEqual(tables.hooked(library) - real, set())

    def test_every_wanted_function_has_a_row(self):
        for library in tables.FILES:
            real = set().union(*(tables.exported(stack, library) for stack in stacks.STACKS))
            with self.subTest(library):
                self.assertEqual(wanted(library, real) - tables.hooked(library), set())

    def test_every_wanted_driver_function_has_a_row(self):
        names = wanted("Driver", tables.driver_versions())
        self.assertEqual(names - {row.base for row in tables.rows()}, set())

    def test_every_signature_of_a_driver_function_has_a_row_from_the_first_row_on(self):
        ours = {}
        for row in tables.rows():
            if row.library == "Driver":
                ours.setdefault(row.base, set()).add(row.since)
        theirs = {
            name: {version for version in tables.driver_versions()[name] if version >= min(since)}
            for name, since in ours.items()
        }
        self.assertEqual(ours, theirs)

    def test_the_rows_agree_with_the_headers(self):
        for stack in ("cuda-11.8", "torch-2.1", "cuda-12", "cuda-13"):
            includes = [f"-isystem{folder}" for folder in stacks.include_folders(stack)]
            ours = (f"-I{ROOT}/include", f"-I{ROOT}/shim", f"-I{BUILD}/shim")
            check = ROOT / "shim/libraries/rows_check.cpp"
            with self.subTest(stack):
                self.output("g++", "-std=c++20", "-fsyntax-only", *ours, *includes, check)


class LookUps(PreloadedCase):
    def build_hollow_driver(self):
        names = set(tables.driver_versions()) | tables.hooked("Driver")
        names -= {"cuDriverGetVersion", "cuGetProcAddress", "cuGetProcAddress_v2"}
        (self.folder / "functions.inc").write_text("".join(f"FUNCTION({n})\n" for n in names))
        options = ("-shared", "-fPIC", "-I.", "-Wl,-Bsymbolic,-soname,libcuda.so.1")
        self.output("gcc", *options, HERE / "programs/hollow_driver.c", "-o", "libcuda.so.1")

    def test_real_libraries_get_the_hooks_and_all_else_untouched(self):
        self.build_hollow_driver()
        hooked = {row.base for row in tables.rows()} | tables.hooked("Driver")
        for stack in stacks.STACKS:
            for library, function in FIRST_CALLS.items():
                (path,) = stacks.libraries(stack, tables.FILES[library])
                probe = (sys.executable, HERE / "programs/held_functions.py", path, function)
                search = {"LD_LIBRARY_PATH": f"{self.folder}:{library_path(stack)}"}
                with self.subTest(stack=stack, library=library):
                    plain = set(self.output(*probe, **search).split())
                    guarded = set(self.output(*probe, preload=SHIM, **search).split())
                    self.assertTrue(plain & {"cuMemAlloc", "cuMemAlloc_v2"}, plain)
                    legacy = FIRST_SIGNATURES if "cuMemAlloc_v2" in plain else set()
                    self.assertEqual(guarded, plain - (hooked - legacy))


class PyTorch(PreloadedCase):
    def test_the_wanted_functions_that_it_imports_have_rows(self):
        for stack in TORCH_STACKS:
            files = stacks.folder(stack).glob("torch/lib/lib*.so")
            imports = set().union(*(stacks.symbols(file, "--undefined-only") for file in files))
            with self.subTest(stack):
                expected = {"cudaMalloc", "cufftXtMakePlanMany", "cudnnCreate", "ncclAllReduce"}
                self.assertLessEqual(expected, imports)
                for library in WANTED:
                    self.assertEqual(wanted(library, imports) - tables.hooked(library), set())

    def test_it_has_the_entry_point_that_empties_its_cache(self):
        for stack in TORCH_STACKS:
            torch = stacks.folder(stack) / "torch"
            with self.subTest(stack):
                self.assertIn("torch._C._cuda_emptyCache()", (torch / "cuda/memory.py").read_text())
                binding = (torch / "lib/libtorch_python.so").read_bytes()
                self.assertTrue(b"_cuda_emptyCache\0" in binding)

    def test_it_imports_and_computes_as_without_the_shim(self):
        job = (
            "import torch; torch.manual_seed(0); torch._C._cuda_emptyCache();"
            "print(torch.cuda.is_available(), torch.cuda.nccl.version(),"
            " torch.backends.cudnn.version(), torch.fft.rfft(torch.rand(64)).sum(), 'done')"
        )
        for stack in TORCH_STACKS:
            with self.subTest(stack):
                if stack == "torch-2.1" and sys.version_info[:2] != (3, 11):
                    self.skipTest("this wheel is for Python 3.11")
                path = str(stacks.folder(stack))
                self.assert_unchanged(sys.executable, "-c", job, shows="done", PYTHONPATH=path)
