// libcublasLt.
HOOK(cublasLtCreate,  Handle,   1, new_handle(0))
HOOK(cublasLtDestroy, Setup,    1, handle(0))
HOOK(cublasLtMatmul,  Execute, 16, handle(0), stream(15))
