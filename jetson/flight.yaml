# Options of `edgefire run`, without their dashes. See docs/flight.md.

camera: csi:0                     # or 0, /dev/video1, rtsp://192.168.144.25:8554/main
out: /var/lib/edgefire/flights
video: true

mavlink: /dev/ttyTHS1,921600      # or udpin:127.0.0.1:14540 behind a router
# ground-station: udpout:192.168.1.20:14550   # behind MAVProxy, which passes no text on

# Alerts get a position only once these describe your camera. Wrong values give wrong places.
# hfov: 62.2                      # the horizontal field of view, in degrees
# mount: -45                      # pitch[,yaw[,roll]]; leave it out for a MAVLink gimbal
# latency-ms: 80                  # from exposure to the frame's arrival
# dem: /etc/edgefire/terrain.tif

# The password, the token and the MAVLink signing key go in /etc/edgefire/secrets.env.
# mqtt: mqtts://drone1@broker.example.org/edgefire/drone1
# view: true
# view-at: 127.0.0.1:8080
