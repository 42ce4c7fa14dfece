<?xml version="1.0" encoding="utf-8"?>
<testsuites name="sm_90 / long_prefill / throughput" tests="4" failures="1" errors="0" skipped="0" time="2.267">
<testsuite name="sm_90 / long_prefill / throughput" tests="4" failures="1" errors="0" skipped="0" time="2.267">
  <testcase classname="test_throughput" name="test_speed[128000]" time="0.297645"><properties><property name="size" value="full"/><property name="route" value="native"/><property name="relative_l2" value="0.0003203"/><property name="absolute_error" value="2.648e-05"/><property name="launches" value="gather&lt;fp16&gt;=1"/><property name="launches" value="native&lt;8192&gt;=1"/></properties></testcase>
  <testcase classname="test_throughput" name="test_speed[128032]" time="0.273100"><properties><property name="size" value="full"/><property name="route" value="native"/><property name="relative_l2" value="0.0003296"/><property name="absolute_error" value="2.784e-05"/><property name="launches" value="gather&lt;fp16&gt;=1"/><property name="launches" value="native&lt;8192&gt;=1"/></properties></testcase>
  <testcase classname="test_throughput" name="test_speed[256000]" time="1.182613"><properties><property name="size" value="full"/><property name="route" value="native"/><property name="route" value="general"/><property name="cause" value="escaped-work"/></properties><failure message="arm &quot;native&quot; escapes the timer: the timer saw 18627.6 µs, but the device was busy for 21192.1 µs. Make the current stream wait for the others.">test_throughput.py:33: in test_speed
    device.time(
../../ci/kernelgate/testing/device.py:129: in _interleave
    return on_gpu(self._backend, self._gpu, pair, policy)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
../../ci/kernelgate/timing/pairs.py:47: in on_gpu
    watch.require_all_timed(each, f'arm "{each.name}"')
../../ci/kernelgate/timing/stopwatch.py:80: in require_all_timed
    raise GateError(
E   kernelgate.errors.GateError: arm "native" escapes the timer: the timer saw 18627.6 µs, but the device was busy for 21192.1 µs. Make the current stream wait for the others.</failure></testcase>
  <testcase classname="test_throughput" name="test_speed[262144]" time="0.513747"><properties><property name="size" value="full"/><property name="route" value="native"/><property name="relative_l2" value="0.0004031"/><property name="absolute_error" value="4.914e-05"/><property name="launches" value="gather&lt;fp16&gt;=1"/><property name="launches" value="native&lt;8192&gt;=1"/></properties></testcase>
</testsuite>
</testsuites>
