"""Keeps a Binder session within its memory, when a learner goes from notebook to notebook and closes none."""

from jupyter_server.services.kernels.kernelmanager import AsyncMappingKernelManager

MAX_KERNELS = 3


class FewKernels(AsyncMappingKernelManager):
    """To start one kernel too many, it first ends the one that has rested longest. A busy kernel is left alone."""

    async def start_kernel(self, **options):
        kernels = self.list_kernels()
        resting = sorted((k for k in kernels if k["execution_state"] != "busy"), key=lambda k: k["last_activity"])
        for kernel in resting[: max(0, len(kernels) + 1 - MAX_KERNELS)]:
            await self.shutdown_kernel(kernel["id"])
        return await super().start_kernel(**options)


c = get_config()  # noqa: F821
c.ServerApp.kernel_manager_class = FewKernels
c.LabApp.default_url = "/lab/tree/notebooks/01-first-kernel.ipynb"
