import importlib.util
import platform

import pytest

# tflite-micro gives the expected outputs. On the one platform that has a wheel, its absence is an import error.
HAS_TFLM_WHEEL = (platform.system(), platform.machine()) == ("Linux", "x86_64")


class SkippedModule(pytest.Module):
    def collect(self):
        pytest.skip("needs tflite-micro, which has a wheel only for Linux on x86-64")


def pytest_pycollect_makemodule(module_path, parent):
    if HAS_TFLM_WHEEL or importlib.util.find_spec("tflite_micro"):
        return None
    return SkippedModule.from_parent(parent, path=module_path)


@pytest.fixture(scope="session")
def kernels(tmp_path_factory):
    from tests.compiler.runners import link_kernels

    return link_kernels(tmp_path_factory.mktemp("kernels") / "kernels.elf")
