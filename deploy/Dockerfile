# From the repository's root: docker build -f deploy/Dockerfile -t inferry:0.1.0 .
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p inferry

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/inferry /usr/local/bin/
USER 65532:65532
ENV INFERRY_LOG_FORMAT=json
EXPOSE 7433 7434
ENTRYPOINT ["inferry"]
CMD ["serve", "--listen", "0.0.0.0:7433"]
