import type { ICellModel } from "@jupyterlab/cells";

const known = new WeakMap<ICellModel, { text: string; checksum: number }>();

/** The CRC-32 of a cell's text, which is how the kernel says what it compiled. */
export function checksumOf(cell: ICellModel): number {
  const text = cell.sharedModel.getSource();
  const last = known.get(cell);
  if (last?.text === text) return last.checksum;
  let crc = ~0;
  for (const byte of new TextEncoder().encode(text)) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  const checksum = ~crc >>> 0;
  known.set(cell, { text, checksum });
  return checksum;
}
