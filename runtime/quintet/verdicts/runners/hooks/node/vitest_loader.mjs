// The module hook for a Node.js that has no `registerHooks`.
import vitest from './vitest.cjs';

export const load = async (url, context, next) => vitest.hooked(url, await next(url, context));
