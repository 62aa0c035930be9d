x-tutti:
  app:
    title: Hello
    description: A page with a message of your own, to try a machine or a cluster with.
    inputs:
      type: object
      properties:
        MESSAGE: {type: string, title: Message, default: Hello from tutti}

services:
  web:
    image: nginx
    restart: unless-stopped
    configs:
      - {source: site, target: /etc/nginx/conf.d/default.conf}
      - {source: page, target: /usr/share/nginx/html/index.txt}
    x-tutti:
      endpoints: {http: {port: 80}}
      ready: {http: /}

configs:
  site:
    content: |
      server {
        listen 80;
        root /usr/share/nginx/html;
        index index.txt;
        default_type text/plain;
        charset utf-8;
      }
  page:
    content: |
      ${MESSAGE}
