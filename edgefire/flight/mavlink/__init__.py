"""Speaking MAVLink: `wire` carries bytes, `port` packets, and `requests` asks the autopilot.

What is heard goes to `poses.telemetry`, and `outputs.mavlink` decides what is sent.
"""
