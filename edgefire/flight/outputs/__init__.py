"""Who is told, and what is kept: the pilot, a broker, the live page, logs, pictures and video.

Each is a `sink.Sink`. The `dispatch.Dispatcher` gives each a thread and a bounded queue, so that
one which hangs or raises costs the others nothing. To add an output, write its module with an
`open_sinks` function and give it a line in `registry`.
"""
