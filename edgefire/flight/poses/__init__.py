"""Where the camera was, and how it pointed, for each frame.

`pose.Pose` is the answer, and `base.PoseSource` the protocol. A source of telemetry only feeds a
`history.History`, which interpolates, and aims the camera through its `rig.Rig`. To add a source,
write its module and give it a line in `registry`.
"""
