services:
  included:
    image: busybox
    environment: {WHERE: "${WHERE}"}
    volumes: [".:/here"]
