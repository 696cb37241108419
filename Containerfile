# docs/containers.md gives the flags that this image needs.
FROM debian:12-slim AS build
COPY . /src
RUN /src/tools/package /packages

FROM debian:12-slim
COPY --from=build /packages/perfd_*.deb /tmp/
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates systemd-standalone-sysusers /tmp/perfd_*.deb \
 && rm -rf /tmp/*.deb /var/lib/apt/lists/*
VOLUME /var/lib/perfd
ENTRYPOINT ["perfd"]
