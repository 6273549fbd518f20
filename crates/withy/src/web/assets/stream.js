// Reads the server's events. An EventSource cannot send the key.

/**
 * Yields each event until the stream ends.
 * @param {ReadableStream<BufferSource>} body
 * @returns {AsyncGenerator<{ type: string, data: string }>}
 */
export async function* events(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const blocks = (rest + piece.value).split("\n\n");
    rest = blocks.pop() ?? "";
    for (const block of blocks) {
      const [, type, data] = block.match(/^event: (\w+)\ndata: ([^\n]*)$/) ?? [];
      if (type && data) yield { type, data };
    }
  }
}
