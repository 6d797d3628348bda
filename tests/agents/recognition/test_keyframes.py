from activemem_agents.recognition.keyframes import Keyframes


def test_keyframes_wait_only_so_long_for_depth_and_follow_a_replay():
    keyframes = Keyframes()
    keyframes.take(100, depth=True, pose=True)
    assert [keyframes.wants(time, depth=False) for time in (100.6, 101.2, 50)] == [False, True, True]
    assert [keyframes.wants(100.6, depth=True, pose=pose) for pose in (True, False)] == [True, False]
