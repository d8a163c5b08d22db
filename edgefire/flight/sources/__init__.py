"""Where frames come from: files, or a camera.

`capture` says what a frame carries, and `base.FrameSource` is the protocol. To add a kind of
source, write its module and give it a line in `registry`.
"""
