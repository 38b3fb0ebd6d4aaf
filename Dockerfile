FROM rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package kelson-examples

# The same Debian release as above, so that the C library matches. It has no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/kelson-examples /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/kelson-examples"]
CMD ["run"]
