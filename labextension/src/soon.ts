/** Gives a function that runs `work` after a short while, once for a whole burst of calls. */
export function soon(work: () => void, delayMs = 30): () => void {
  let isPending = false;
  return () => {
    if (isPending) return;
    isPending = true;
    setTimeout(() => {
      isPending = false;
      work();
    }, delayMs);
  };
}
