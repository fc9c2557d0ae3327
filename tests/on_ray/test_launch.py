"""`headrace launch` with a Ray of its own, and real kills."""

from tests.on_ray import jobs, tasks


def test_a_job_whose_tasks_are_killed_ends_as_one_left_alone(tmp_path):
    before = jobs.processes()
    assert "Restarting" not in jobs.train(tmp_path / "alone")
    output = jobs.train(tmp_path / "hit", jobs.random_kills(seed=0))
    assert output.count("was killed by SIGKILL. Restarting") == output.count("Restarting") == 3
    assert jobs.weights(tmp_path / "hit") == jobs.weights(tmp_path / "alone")
    tasks.eventually(lambda: jobs.processes() == before)
