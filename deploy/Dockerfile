# like-api, counter-consumer and likectl. From the repository's root:
#
#   docker build --file deploy/Dockerfile --tag likes:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/source/target,sharing=locked \
    make release && scripts/image-root.sh target/release /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
ENV LIKES_LISTEN=0.0.0.0:8080
ENV LIKES_CONSUMER_LISTEN=0.0.0.0:8081
USER 65532:65532
EXPOSE 8080 8081
CMD ["like-api"]
