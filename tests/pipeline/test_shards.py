import shutil


def test_shards_are_judged_together(tiny):
    def collected():
        return tiny.kernelgate("collect", "evidence/gfx1201", "--plan", "../plan.json", "--out", "../report", "--json")

    def run_shard(shard):
        return tiny.run("gfx1201", "--stage", "correctness", "--shard", shard)

    tiny.kernelgate("plan", "gfx1201", "--stage", "correctness", "--out", "../plan.json")
    first = run_shard("1/2")
    assert (first.code, first.summary["tests"]["total"]) == (0, 1)
    assert collected().codes == ["missing-shard"]
    run_shard("2/2")
    assert (collected().code, collected().summary["tests"]["total"]) == (0, 2)

    shutil.rmtree(tiny.root / "evidence")
    tiny.edit("kernelgate.yml", "routes: {plain: 1, fast: 1}", "routes: {plain: 1, fast: 2}")
    tiny.kernelgate("plan", "gfx1201", "--stage", "correctness", "--out", "../plan.json")
    assert [run_shard("1/2").code, run_shard("2/2").code] == [0, 0]
    assert collected().codes == ["route-count"]


def test_shards_that_make_no_sense_are_refused(tiny):
    for words in (["3/2"], ["0/2"], ["two"], ["1/2", "--stage", "throughput"]):
        assert tiny.run("gfx1201", "--shard", *words).code == 2
