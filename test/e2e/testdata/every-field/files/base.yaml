services:
  base:
    image: busybox
    environment: {BASE: "yes", OWN: "no"}
    volumes: ["./labels:/labels:ro"]
    healthcheck: {test: [CMD, "true"]}
