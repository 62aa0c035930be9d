services:
  process:
    environment: [PLAIN=overridden]
    labels: [added=later]
  deployed:
    ports: !override ["81"]
  scaled:
    restart: !reset null
  networked:
    dns: [192.0.2.4]
