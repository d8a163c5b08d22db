"""A flight: frames come in, and located alerts go out.

    sources  -->  edgefire.sight  -->  alerts  -->  outputs
                                         ^
                                  poses, locate

`flight.Flight` puts these together as a `config.FlightConfig` says, and is the place to start
reading. `watch` takes each frame along that way, and `health` speaks up when none is scored. What
the stages hand to the outputs is in `events`. `mavlink` is the connection to the aircraft, and
`store` the folder that a flight leaves behind.
"""

import logging

# Otherwise Python itself prints the warnings of a program that has not set logging up.
logging.getLogger("edgefire").addHandler(logging.NullHandler())
