x-tutti:
  app:
    title: Notes
    inputs: {properties: {KEY: {generate: password}}}
services:
  notes: {command: [sleep, "600"], environment: {KEY: "${KEY}"}, x-tutti: {process: true}}
