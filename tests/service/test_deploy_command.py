from tests.service.test_import import run, succeed


def test_deploy_names_its_own_options_as_the_remedy_and_they_work(api, model, tmp_path):
    (tmp_path / "model.json").write_bytes(model)
    command = ("deploy", tmp_path / "model.json", "--instrument", "raman-1")
    assert "either --instrument or --reactor" in run(api, *command[:2])[1]
    assert "name it with --instrument" in run(api, *command[:2], "--reactor", "R1")[1]
    assert succeed(api, *command).startswith("Deployment 1: calibration ")
    refusal = run(api, *command)[1]
    assert "add --replaces 1" in refusal
    assert "with --shadow" in refusal
    for options in (["--replaces", 1], ["--shadow"], ["--product", "mAb"]):
        succeed(api, *command, *options)
    made = [(each["mode"], each["replaces"], each["product"]) for each in api.items("/deployments")]
    assert made[1:] == [("live", 1, None), ("shadow", None, None), ("live", None, "mAb")]
