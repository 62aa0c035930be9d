# Host processes that need nothing but a shell, to try an installation with.
#
#   tutti up                  play; Ctrl-C ends it
#   BEAT=2 tutti plan         from another terminal: see what would change,
#   BEAT=2 tutti up -d        and change it
name: metronome
services:
  # A job: it runs to its end first.
  tuning:
    command: echo "A = 440 Hz"
    x-tutti: {process: true}

  # It is ready at its first tick.
  metronome:
    command: while true; do echo tick; sleep "$$BEAT"; done
    environment:
      BEAT: ${BEAT:-1}
    depends_on:
      tuning: {condition: service_completed_successfully}
    restart: unless-stopped
    x-tutti:
      process: true
      ready: {log: tick}

  drummer:
    command: while true; do echo boom; sleep 4; done
    depends_on:
      metronome: {condition: service_healthy}
    x-tutti: {process: true}
