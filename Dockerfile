FROM python:3.12-slim AS build
# Optional parts, such as [analysers,networks].
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY service service
COPY drivers drivers
COPY models models
COPY migrations migrations
RUN python -m venv /opt/brothwatch \
 && /opt/brothwatch/bin/pip install --no-cache-dir -c constraints.txt ".${EXTRAS}"

FROM python:3.12-slim
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home brothwatch \
 && install -d -o brothwatch -g brothwatch /data
COPY --from=build /opt/brothwatch /opt/brothwatch
ENV PATH=/opt/brothwatch/bin:$PATH
ENV PYTHONUNBUFFERED=1
USER 10001:10001
# The plant file, and all that the service keeps beside it.
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=10s --start-period=120s CMD ["brothwatch", "health"]
ENTRYPOINT ["brothwatch"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
