FROM rust:1.95-slim-bookworm AS build
{% if kelson contains "://" %}{% else %}# Kelson is a path dependency, so build with: --build-context 'kelson={{kelson}}'
COPY --from=kelson [".", "{{kelson}}"]
{% endif %}WORKDIR /operator
COPY . .
RUN cargo build --release

# The same Debian release as above, so that the C library matches. It has no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /operator/target/release/{{project-name}} /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/{{project-name}}"]
CMD ["run"]
