HOSTILE = "<img src=x> | *bold* [link](http://example.com) `code` @someone #1 ```"


def test_a_tests_words_stay_text(tiny):
    tiny.append(
        "correctness.py",
        f"""
        import pytest
        from kernelgate.testing import assert_relative_l2

        @pytest.mark.parametrize("name", [{HOSTILE!r}])
        def test_named(name):
            assert_relative_l2([1.0], [2.0], 0)
        """,
    )
    assert tiny.run("gfx1201", "--stage", "correctness").code == 1
    before, fenced, after = tiny.read("evidence/report/report.md").split("````")
    assert before.startswith("# kernelgate: failed")
    assert HOSTILE in fenced
    assert r"\<img src=x\> \| \*bold\* \[link\](http://example.com) \`code\` \@someone \#1" in after
