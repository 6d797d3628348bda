/** Why the browser would not give us a camera or microphone, and what to do. */

export function deviceProblem(error, device) {
  if (!isSecureContext) return `Browsers allow the ${device} only on localhost or over HTTPS. Start the memory with --lan, and use an invitation.`;
  const advice = {
    NotAllowedError: `The browser blocked the ${device}. Allow it in the site settings beside the address, then try again.`,
    NotFoundError: `This device has no ${device}.`,
    NotReadableError: `The ${device} is in use by another program. Close that, then try again.`,
  };
  return advice[error.name] ?? `The ${device} could not be started: ${error.message}`;
}
