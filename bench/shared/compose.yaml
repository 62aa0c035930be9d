# One database on a shared server. The benchmark starts it twice, under two names.
services:
  db:
    provider: {type: postgres, options: {shared: true}}
