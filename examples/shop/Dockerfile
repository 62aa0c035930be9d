# Holds one of the programs that compile.sh makes, and nothing else.
FROM scratch
COPY program /
ENV LISTEN_HOST=0.0.0.0
CMD ["/program"]
