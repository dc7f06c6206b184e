from pathlib import Path

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Real recordings and reference files, which are not ours to distribute."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return directory


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, worker_id):
    cache_directory = tmp_path_factory.mktemp("cache")
    if worker_id != "master":  # the workers of one run share their cross-compiled objects
        objects_directory = tmp_path_factory.getbasetemp().parent / "objects"
        objects_directory.mkdir(exist_ok=True)
        (cache_directory / "objects").symlink_to(objects_directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CALLTRAP_CACHE", str(cache_directory))
        yield
