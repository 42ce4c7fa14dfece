import pytest

from kernelgate.config.load import load
from kernelgate.errors import UsageError


def project_with(tiny, overlays):
    tiny.edit("kernelgate.yml", "    build:", "".join(f"    {line}\n" for line in overlays) + "    build:")
    return load(tiny.root / "kernelgate.yml")


def test_overlays_merge_replace_and_remove(tiny):
    project = project_with(
        tiny,
        [
            "per_arch:",
            "  sm_*: {build: {defines: {A: 1}}, throughput: null}",
            "  sm_70: {variants: {wide: null}}",
            "variants:",
            "  wide: {build: {defines: {B: 2}}, per_arch: {sm_90: {correctness: {routes: {fast: 5}}}}}",
            "  bare: {stages: [build], build: {kernels: []}}",
        ],
    )
    wide = project.variants("sm_90", "tiny")["wide"]
    assert wide.entry.build.defines == {"A": "1", "B": "2"}
    assert wide.entry.correctness.routes == {"plain": 1, "fast": 5}
    assert wide.stages == ["build", "correctness", "equivalence"]
    assert list(project.variants("sm_70", "tiny")) == ["default", "bare"]
    assert project.variants("gfx1201", "tiny")["bare"].stages == ["build"]
    assert project.variants("gfx1201", "tiny")["default"].entry.build.defines == {}


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ("per_arch: {sm_7: {}}", 'per_arch.sm_7: it matches no arch of the suite. Did you mean "sm_70"?'),
        ("per_arch: {sm_70: {build: {define: {}}}}", 'per_arch.sm_70.build.define: unknown key "define"'),
        ("per_arch: {sm_70: {archs: [sm_70]}}", "per_arch.sm_70.archs: it cannot differ by arch or variant"),
        ("variants: {a: {build: {sources: [x*.cu]}}}", r"variants.a.build.sources.0: .* matches no file"),
        ("variants: {a: {stages: [bild]}}", 'variants.a.stages: unknown stage "bild"'),
        ("variants: {a: {variants: {b: {}}}}", 'variants.a.variants: "variants" cannot stand inside'),
        ("variants: {a: {per_arch: {sm_70: 3}}}", "variants.a.per_arch.sm_70: Input should be a mapping"),
        ("variants: {default: {}}", "variants.default: .* Choose another"),
        ("variants: {a: {build: {size: {base: b}}}}", 'variants.a.build.size.base: unknown variant "b"'),
        ("per_arch: {sm_70: {variants: {../a: {}}}}", r"per_arch.sm_70.variants.../a: a variant's name"),
    ],
)
def test_a_mistake_in_an_overlay_is_shown_on_its_line(tiny, overlay, message):
    with pytest.raises(UsageError, match=rf"kernelgate.yml:11: suites.tiny.{message}"):
        project_with(tiny, [overlay])


def test_a_variant_runs_under_its_own_name(tiny):
    project_with(tiny, ["variants: {odd: {correctness: {routes: {fast: 2}}}}"])
    run = tiny.run("gfx1201", "--stage", "correctness", "--variant", "odd")
    assert {each["variant"] for each in run.summary["stages"]} == {"odd"}
    assert "gfx1201 / tiny+odd / correctness: expected 2 cases on route fast, ran 1." in run.messages
    assert "--variant odd" in run.stderr
    assert tiny.run("gfx1201", "--variant", "even").code == 2
