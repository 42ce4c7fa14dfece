from kernelgate.files import change_time_now, stamp


def test_a_change_time_parts_the_writes_before_it_from_those_after(tmp_path):
    (folder := tmp_path / "clock").mkdir()
    for number in range(5):  # new files, since Linux gives a finer time to a file whose time has been read
        before, after = tmp_path / f"before{number}", tmp_path / f"after{number}"
        before.touch()
        now = change_time_now(folder)
        after.touch()
        assert stamp(before)[1] <= now < stamp(after)[1]
