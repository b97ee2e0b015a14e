# Builds the relay where `pipe` has none for the image: on a Mac, or for another architecture.
# The context is src/relay. PIPE_RUST_IMAGE sets RUST.
ARG RUST=rust:1.95-alpine
FROM ${RUST}
COPY . /source
RUN rustc /source/mod.rs --crate-name=relay --edition=2024 --cap-lints=allow -o /relay \
      -Copt-level=2 -Cpanic=abort -Cstrip=symbols -Ctarget-feature=+crt-static
