"""What every way of running a model shares: frames, model files, options and boxes.

A `frame.Frame` is scaled into the network's input by `letterbox`, and `boxes` turns the network's
outputs into `detections.Detections`. `host` joins those steps on the CPU. `model` reads an ONNX
file and its `description`.

Nothing here runs a network. `edgefire.backends` does that, `edgefire.deploy` picks the back end
for this machine, and `edgefire.Detector` stands on all three. None of them needs torch.
"""
